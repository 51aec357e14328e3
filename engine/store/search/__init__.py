"""The full-text index over messages, Tickets and memories."""
