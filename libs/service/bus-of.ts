import { Bus } from '#bus';
import type { Host } from '#runtime';
import type { ServiceSettings } from './service-settings.js';

export function busOf(host: Host, name: string, settings: ServiceSettings): Bus {
  return new Bus(host, {
    name,
    urls: settings.BERTH_NATS_URL,
    user: settings.BERTH_NATS_USER,
    password: settings.BERTH_NATS_PASSWORD,
    ca: settings.BERTH_TLS_CA,
    replicas: settings.BERTH_NATS_REPLICAS,
  });
}
