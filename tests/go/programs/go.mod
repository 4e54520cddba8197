module steps

go 1.16
