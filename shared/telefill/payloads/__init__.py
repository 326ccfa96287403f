"""From whatever a publisher sends to flat messages with a time in seconds."""
