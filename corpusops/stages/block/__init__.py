"""From document indexes to the arrays that locate blocks."""
