"""`telefill evaluate`: what sampling saves, how well gaps are filled, and the report. It needs no torch."""
