"""Registered whole models."""
