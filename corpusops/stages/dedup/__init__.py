"""Dropping documents that equal or resemble a kept one."""
