"""From a table to points: their order, gaps and scaling, and every split and resample."""
