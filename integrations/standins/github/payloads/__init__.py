"""The stand-in's state as GitHub's JSON, with every field that GitHub always sends."""
