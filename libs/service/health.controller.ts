import { Controller, Get, Header, Inject } from '@nestjs/common';
import { Registry } from 'prom-client';
import { BerthError } from '#contracts';
import { Metrics } from './metrics.js';

export const READINESS = Symbol('readiness');

/** Resolves to why the service cannot work yet, or to nothing. */
export type Readiness = () => Promise<string | undefined>;

@Controller()
export class HealthController {
  constructor(
    @Inject(READINESS) private readonly obstacle: Readiness,
    @Inject(Metrics) private readonly metrics: Metrics,
  ) {}

  @Get('healthz')
  alive(): object {
    return { ok: true };
  }

  @Get('readyz')
  async ready(): Promise<object> {
    const obstacle = await this.obstacle();
    if (obstacle) throw new BerthError('unavailable', obstacle);
    return { ok: true };
  }

  @Get('metrics')
  @Header('Content-Type', Registry.PROMETHEUS_CONTENT_TYPE)
  scrape(): Promise<string> {
    return this.metrics.registry.metrics();
  }
}
