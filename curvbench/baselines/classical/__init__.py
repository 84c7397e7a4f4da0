"""What a numerical analyst would try first."""
