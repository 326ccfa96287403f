"""Reading logs, and reporting on them."""
