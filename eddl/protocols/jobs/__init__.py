"""The paper's protocol: a leader hands out jobs, and may split its role among sub-leaders."""
