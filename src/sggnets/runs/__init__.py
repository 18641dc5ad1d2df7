"""What a run is: its description, its folder, and the migrations of earlier formats."""
