"""The experiments of the papers that telefill builds on, a folder for each."""
