"""The classifier around a network: preprocessing, frozen backbones, OOD detection, model files."""
