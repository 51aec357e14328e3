"""GitHub behind the Forge and Source ports."""
