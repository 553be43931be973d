"""What a model expects to see next."""

from hmmc.prediction.forecasts import Forecast

__all__ = ["Forecast"]
