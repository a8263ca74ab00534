import { readdir, readFile } from 'node:fs/promises';
import { extname } from 'node:path';
import { Controller, Get, Param, Res } from '@nestjs/common';
import type { FastifyReply } from 'fastify';
import { BerthError } from '#contracts';

const SITE = new URL('../../dashboard/site/', import.meta.url);

const TYPES: Record<string, string> = {
  '.html': 'text/html; charset=utf-8',
  '.js': 'text/javascript; charset=utf-8',
  '.css': 'text/css; charset=utf-8',
  '.svg': 'image/svg+xml',
  '.woff2': 'font/woff2',
};

const HEADERS = {
  'content-security-policy': [
    "default-src 'none'",
    ...['script', 'style', 'font', 'img', 'connect'].map((kind) => `${kind}-src 'self'`),
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
  ].join('; '),
  'x-content-type-options': 'nosniff',
  'referrer-policy': 'no-referrer',
};

/** The dashboard's files. They hold nothing of the cluster, so they need no token. */
@Controller()
export class DashboardController {
  @Get()
  page(@Res() response: FastifyReply): Promise<void> {
    return this.send(response, 'index.html', 'no-cache');
  }

  @Get('assets/:name')
  async asset(@Param('name') name: string, @Res() response: FastifyReply): Promise<void> {
    const names = await readdir(new URL('assets/', SITE)).catch((): string[] => []);
    if (!names.includes(name)) throw new BerthError('unknown-route', 'the dashboard has no such file');
    // The name holds a hash of the content.
    return this.send(response, `assets/${name}`, 'max-age=31536000, immutable');
  }

  private async send(response: FastifyReply, path: string, caching: string): Promise<void> {
    const content = await readFile(new URL(path, SITE)).catch(() => {
      throw new BerthError('unknown-route', 'the dashboard is not built; run "npm run build"');
    });
    const headers = { ...HEADERS, 'content-type': TYPES[extname(path)], 'cache-control': caching };
    await response.headers(headers).send(content);
  }
}
