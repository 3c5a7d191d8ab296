"""The review page. It holds no model logic: it calls the public predictors and `train`."""
