import { Controller, Inject } from '@nestjs/common';
import { OnNotice } from '#bus';
import { gatewayAlive, SUBJECTS } from '#contracts';

export const ALIVE_SUBJECT = `${SUBJECTS.internal}.gateway.alive`;
export const GATEWAY = Symbol('gateway');

@Controller()
export class PeersController {
  constructor(@Inject(GATEWAY) private readonly core: { heardGateway(id: string): void }) {}

  @OnNotice(ALIVE_SUBJECT, gatewayAlive)
  alive({ gateway }: { gateway: string }): void {
    this.core.heardGateway(gateway);
  }
}
