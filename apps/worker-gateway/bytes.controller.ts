import { Controller, Inject, Param, Post, Req, Res } from '@nestjs/common';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { BYTES_PATH, decodePacket, encodePacket } from '#contracts';
import { bearerToken, BodyReader } from '#service';
import { Gateway } from './core/index.js';

@Controller(BYTES_PATH)
export class BytesController {
  private readonly bodies = new BodyReader();

  constructor(@Inject(Gateway) private readonly core: Gateway) {}

  @Post(':name')
  async call(
    @Param('name') name: string,
    @Req() { raw }: FastifyRequest,
    @Res() response: FastifyReply,
  ): Promise<void> {
    const { bytes } = this.core;
    const node = bytes.nodeOf(bearerToken(raw));
    const { result, body } = await bytes.call(node, name, decodePacket(await this.bodies.read(raw)));
    await response.status(200).type('application/octet-stream').send(encodePacket(result, body));
  }
}
