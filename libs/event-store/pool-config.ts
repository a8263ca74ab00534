import pg from 'pg';
import { parseIntoClientConfig } from 'pg-connection-string';

export interface DatabaseAddress {
  url: string;
  /** PEM text of the authority to trust, when the URL asks for TLS and names none. */
  ca?: string;
}

/** Positions and times stay far below 2^53. */
const types = new pg.TypeOverrides();
types.setTypeParser(pg.types.builtins.INT8, Number);

export function poolConfig(
  address: DatabaseAddress,
  bounds: { connections: number; timeoutMs: number },
): pg.PoolConfig {
  const config = parseIntoClientConfig(address.url);
  // Without `host`, Node checks the certificate of a server that is dialled by address against "localhost".
  const ssl = config.ssl && { ca: address.ca, host: config.host, ...(config.ssl === true ? {} : config.ssl) };
  return {
    application_name: 'berth',
    ...config,
    ssl,
    types,
    max: bounds.connections,
    idleTimeoutMillis: 60_000,
    connectionTimeoutMillis: 5000,
    keepAlive: true,
    // The server gives up on a slow statement or a frozen client, and the client on a silent server.
    statement_timeout: bounds.timeoutMs,
    idle_in_transaction_session_timeout: 5000,
    query_timeout: bounds.timeoutMs + 500,
  };
}
