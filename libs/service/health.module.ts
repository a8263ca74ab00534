import { Controller, Get, Inject, Injectable, Module, type OnModuleDestroy } from '@nestjs/common';
import { BerthError } from '#contracts';
import { SERVICE_NAME } from './host.module.js';

interface Condition {
  holds: () => boolean | Promise<boolean>;
  /** Asked when it does not hold. Without a reason, the service is just "not ready". */
  reason?: () => BerthError | undefined;
}

/** Waiting will not mend this one. The cause stays in the log, as /readyz needs no token. */
export const HALTED = new BerthError('halted', 'it met an event that this release cannot read; see its log');

/** What /readyz asks. Each module adds the conditions that it knows of. */
@Injectable()
export class Readiness implements OnModuleDestroy {
  private readonly conditions: Condition[] = [];
  private readonly notReady: BerthError;
  private stopping = false;

  constructor(@Inject(SERVICE_NAME) name: string) {
    this.notReady = new BerthError('unavailable', `${name} is not ready`);
  }

  addCondition(holds: Condition['holds'], reason?: Condition['reason']): void {
    this.conditions.push({ holds, reason });
  }

  /** The reason of the first condition that fails. */
  async obstacle(): Promise<BerthError | undefined> {
    if (this.stopping) return this.notReady;
    for (const { holds, reason } of this.conditions) if (!(await holds())) return reason?.() ?? this.notReady;
    return undefined;
  }

  onModuleDestroy(): void {
    this.stopping = true;
  }
}

@Controller()
class HealthController {
  constructor(@Inject(Readiness) private readonly readiness: Readiness) {}

  @Get('healthz')
  alive(): object {
    return { ok: true };
  }

  @Get('readyz')
  async ready(): Promise<object> {
    const obstacle = await this.readiness.obstacle();
    if (obstacle) throw obstacle;
    return { ok: true };
  }
}

@Module({ controllers: [HealthController], providers: [Readiness], exports: [Readiness] })
export class HealthModule {}
