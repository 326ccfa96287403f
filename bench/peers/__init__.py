"""What users could use instead of telefill to fill their gaps. Nothing here imports telefill."""
