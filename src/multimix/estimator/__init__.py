"""The scikit-learn face: `Multimix`, `select_model` and `MixtureDiscretizer`."""
