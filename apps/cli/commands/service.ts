import { pathToFileURL } from 'node:url';
import type { Command } from 'commander';
import { BerthError, didYouMean } from '#contracts';
import { examples } from '../help.js';

export function register(program: Command): void {
  program
    .command('service')
    .description('Run one service in the foreground, configured by BERTH_* variables')
    .argument('<name>', 'gcs, scheduler, worker-gateway or autoscaler')
    .addHelpText(
      'after',
      examples('BERTH_NATS_URL=nats://127.0.0.1:4222 BERTH_SERVICE_TOKEN=… berth service scheduler'),
    )
    .action(async (name: string) => {
      const { mainOf, SERVICE_NAMES } = await import('#local-cluster');
      if (!SERVICE_NAMES.some((known) => known === name)) {
        const hint = didYouMean(name, SERVICE_NAMES) || `; choose from ${SERVICE_NAMES.join(', ')}`;
        throw new BerthError('invalid', `no service is named "${name}"${hint}`);
      }
      // In this process, so that the signals of systemd or Docker reach the service itself.
      await import(pathToFileURL(mainOf(name)).href);
    });
}
