"""LIME, SHAP and Grad-CAM on an exported model."""
