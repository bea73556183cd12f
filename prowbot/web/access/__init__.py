"""Who a visitor is, and which repositories they may see."""
