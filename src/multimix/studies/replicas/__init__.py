"""The published protocols, flaws included. Only their workflow step imports them."""
