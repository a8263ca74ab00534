import { z } from 'zod';
import { fileText, secret, wholeNumber } from './settings.js';

export const tokenSetting = z.string().min(16, 'must be at least 16 characters').max(512);

const natsUrls = z
  .string()
  .transform((list) => list.split(',').map((url) => url.trim()))
  .refine(
    (urls) => urls.every((url) => /^(nats|tls):\/\/[^/]/.test(url) && URL.canParse(url)),
    'must be nats://host:port or tls://host:port, separated by commas',
  );

/** What every service reads from its environment. */
export const serviceSettings = z.object({
  BERTH_NATS_URL: secret(natsUrls, 'The NATS servers, separated by commas. Write `tls://` to use TLS.'),
  BERTH_NATS_USER: z.string().optional().describe('The NATS user of the services.'),
  BERTH_NATS_PASSWORD: secret(z.string().optional(), "That user's password."),
  BERTH_NATS_REPLICAS: wholeNumber(1, 5)
    .prefault('1')
    .describe('How many copies NATS keeps of each stream. Use 3 on a cluster of three servers.'),
  BERTH_SERVICE_TOKEN: secret(
    tokenSetting,
    'The token with which the services authenticate to gcs. Give all of them the same.',
  ),
  BERTH_HOST: z.string().prefault('127.0.0.1').describe('The address to listen on.'),
  BERTH_PORT: wholeNumber(0, 65_535)
    .optional()
    .describe(
      'The HTTP port. Default: 7400 for gcs, 7401 for the gateway, 7402 for the scheduler, 7403 for the autoscaler.',
    ),
  BERTH_TLS_CERT: fileText.optional().describe('A PEM file with the certificate chain to serve.'),
  BERTH_TLS_KEY: fileText.optional().describe("A PEM file with that certificate's key."),
  BERTH_TLS_CA: fileText
    .optional()
    .describe("A PEM file with the authority to trust for NATS and Postgres, in place of Node's own list."),
  BERTH_BEHIND_PROXY: z
    .stringbool('must be true or false')
    .prefault('false')
    .describe('Set this if a proxy terminates TLS. The service may then serve plain HTTP beyond loopback.'),
  BERTH_LOG_LEVEL: z
    .string()
    .toLowerCase()
    .pipe(z.enum(['debug', 'info', 'warn', 'error', 'silent']))
    .prefault('info')
    .describe('The lowest level that is logged: debug, info, warn, error or silent.'),
});
export type ServiceSettings = z.output<typeof serviceSettings>;

export const DEFAULT_PORTS = { gcs: 7400, 'worker-gateway': 7401, scheduler: 7402, autoscaler: 7403 };
export type ServiceName = keyof typeof DEFAULT_PORTS;

/** For the services that have a database. */
export const databaseSettings = z.object({
  BERTH_DATABASE_URL: secret(
    z.string().regex(/^postgres(ql)?:\/\//, 'must be like postgres://user:password@host:5432/database'),
    "This service's own Postgres database, as libpq spells it, with one host or several. Add `?sslmode=verify-full` for TLS with a checked certificate.",
  ),
});
