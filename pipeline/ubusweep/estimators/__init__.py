"""From draws to mergeable statistics, and from those to distances and exponents."""
