"""Takes long to import."""
from work import burn

burn(40)
