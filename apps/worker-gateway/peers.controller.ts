import { Controller, Inject } from '@nestjs/common';
import { OnNotice } from '#bus';
import { gatewayAlive, SUBJECTS } from '#contracts';
import { Gateway } from './core/index.js';

export const ALIVE_SUBJECT = `${SUBJECTS.internal}.gateway.alive`;

@Controller()
export class PeersController {
  constructor(@Inject(Gateway) private readonly core: Gateway) {}

  @OnNotice(ALIVE_SUBJECT, gatewayAlive)
  alive({ gateway }: { gateway: string }): void {
    this.core.heardGateway(gateway);
  }
}
