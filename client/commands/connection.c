#include "client/commands/connection.h"

#include <errno.h>

void connection_take_option(struct connection_options *options, int option, const char *value)
{
	const char **places[] = { &options->files.folder, &options->files.ca,  &options->files.cert,
		                  &options->files.key,    &options->files.crl, &options->name };

	if (option >= OPTION_TLS && option <= OPTION_TLS_NAME)
		*places[option - OPTION_TLS] = value;
}

int connection_prepare(const struct connection_options *options, struct dialer *dialer,
                       struct error *error)
{
	if (!tls_is_wanted(&options->files) && !options->name)
		return 0;
	if (options->name && !*options->name)
		return fail(error, EINVAL, "--tls-name needs a host name or an IP address");
	dialer->name = options->name;
	dialer->credentials = tls_credentials_load(&options->files, TLS_CLIENT, error);
	return dialer->credentials ? 0 : error_status(error);
}
