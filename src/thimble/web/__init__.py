"""The web app of `thimble serve`: its page, and POST /predict."""
