"""What a notebook does with a store: selecting, refitting, tabulating and judging."""
