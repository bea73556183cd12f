"""The writes that are waiting to go to GitHub, and the code that sends them."""
