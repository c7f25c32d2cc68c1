"""How many will join a cascade, who, and by when; and whom to start with."""
