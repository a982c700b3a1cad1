"""The routes, service and worker jobs for studies: experiments stored with their results."""
