"""What happens in a repository, on its way to the Intake.

A poll and a webhook only say what to read again. Both lead to the same reading, and so to the same Triggers.
"""
