import { Controller, Get, Header, Inject, Injectable, Module } from '@nestjs/common';
import { collectDefaultMetrics, Counter, Gauge, Registry } from 'prom-client';

export type Sample = [labels: Record<string, string>, value: number];

/** What /metrics shows. Figures are read when they are scraped, so keeping them costs nothing. */
@Injectable()
export class Metrics {
  readonly registry = new Registry();

  constructor() {
    // The default of 10 ms would wake an idle service a hundred times a second.
    collectDefaultMetrics({ register: this.registry, eventLoopMonitoringPrecision: 200 });
  }

  gauge(name: string, help: string, read: () => number): void {
    const gauge: Gauge = new Gauge({
      name,
      help,
      registers: [this.registry],
      collect: () => gauge.set(read()),
    });
  }

  /** With no samples, the metric has no series. */
  gauges(name: string, help: string, labelNames: string[], read: () => Promise<Sample[]>): void {
    const collect = async (): Promise<void> => {
      const samples = await read();
      gauge.reset();
      // One without labels is reset to 0.
      if (labelNames.length === 0) gauge.remove();
      for (const [labels, value] of samples) gauge.set(labels, value);
    };
    const gauge = new Gauge({ name, help, labelNames, registers: [this.registry], collect });
  }

  /** `read` gives the total so far. */
  counter(name: string, help: string, read: () => number): void {
    const collect = (): void => {
      counter.reset();
      counter.inc(read());
    };
    const counter = new Counter({ name, help, registers: [this.registry], collect });
  }

  /** `read` gives the total so far for each value of the label. */
  counters(name: string, help: string, label: string, read: () => Iterable<[string, number]>): void {
    const collect = (): void => {
      counter.reset();
      for (const [value, total] of read()) counter.inc({ [label]: value }, total);
    };
    const counter = new Counter({ name, help, labelNames: [label], registers: [this.registry], collect });
  }
}

@Controller()
class MetricsController {
  constructor(@Inject(Metrics) private readonly metrics: Metrics) {}

  @Get('metrics')
  @Header('Content-Type', Registry.PROMETHEUS_CONTENT_TYPE)
  scrape(): Promise<string> {
    return this.metrics.registry.metrics();
  }
}

@Module({ controllers: [MetricsController], providers: [Metrics], exports: [Metrics] })
export class MetricsModule {}
