"""The shapes that are drawn at random, as level sets with exact geometry."""
