"""The Gymnasium environments, and the batch of simulated worlds behind them."""
