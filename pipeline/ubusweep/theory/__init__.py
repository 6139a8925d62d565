"""The results of Paulin and Whalley, and exact answers for Gaussians."""
