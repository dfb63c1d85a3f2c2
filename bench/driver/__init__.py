"""What every suite shares: arms, statistics, results and their presentation."""
