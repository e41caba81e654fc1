"""The components that run an agent in real time: sensors, CPU budget, dive control, status and control socket."""
