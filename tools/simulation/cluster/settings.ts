export const GATEWAYS = ['gateway-1', 'gateway-2'];
export const ADMIN_TOKEN = 'admin-token';
export const SERVICE_TOKEN = 'service-token';

/** The product's timeouts are set to a fifth of their defaults or less, since every virtual second has a cost. */
export const KEEPALIVE_MS = 1000;
export const HEALTH_INTERVAL_MS = 3000;
export const GATEWAY_SETTINGS = { closedTimeoutMs: 2000, silenceTimeoutMs: 6000, ackTimeoutMs: 2000 };
export const SCHEDULER_SETTINGS = { holdAfterMs: 6000 };
export const GCS_SETTINGS = {
  adminToken: ADMIN_TOKEN,
  serviceToken: SERVICE_TOKEN,
  admitWithinMs: 2000,
  yieldAfterMs: 2000,
  leaseMs: 8000,
  retryBackoffMs: 200,
  minRunMs: 500,
  usageHalfLifeMs: 10_000,
  snapshotEvery: 25,
  sectionEvents: 256,
};
