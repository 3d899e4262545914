"""The `explanations` check: LIME, SHAP and Grad-CAM."""
