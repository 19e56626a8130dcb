"""What a timeline shows. A *strip* is one lane of one layer, a pool's level, or the frames."""
