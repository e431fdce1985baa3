"""Using a trained run: scoring, tiling, Grad-CAM and export."""
