"""The loop that fits the experiments' small judges and regressors."""

import torch


def one_cycle(network, optimizer, loss, x, y, *, peak_rate, steps, batch_rows):
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, peak_rate, total_steps=steps)
    for rows in torch.randint(len(x), (steps, batch_rows)):
        optimizer.zero_grad()
        loss(network(x[rows]), y[rows]).backward()
        optimizer.step()
        schedule.step()
