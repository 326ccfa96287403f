"""Subcommands: each parses its options, and imports what it needs only when it runs."""
