"""What belongs to Table 1 of Olvera, Vincent and Gasso (ICASSP 2022)."""
