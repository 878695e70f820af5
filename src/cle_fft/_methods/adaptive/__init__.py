"""Richardson-Lucy with a smoothness penalty that the data weighs. formulas.cl is the method."""
